"""Selects the template for a set of records, and loads their stored support masks."""

from collections.abc import Sequence

from fexframe.data import Array, Face, Record, Template
from fexframe.errors import FexframeError, ScanError
from fexframe.geometry.frames import normalise_face
from fexframe.geometry.units import get_declared_unit
from fexframe.io.match_files import TEMPLATE_FILE, read_support
from fexframe.io.templates import convert_to_template, load_template
from fexframe.matching.scan_loading import load_face
from fexframe.matching.settings import MatchSettings


def load_stored_support(record: Record) -> Array | None:
    """Return the (n,) support mask of an already registered `record`, if one is stored."""
    paths = record.scan.paths() if record.in_correspondence else ()
    return read_support(paths[0]) if paths else None


def select_template(records: Sequence[Record], settings: MatchSettings) -> Template:
    """Return the template of `settings`, or by default that of already registered `records`."""
    registered_records = [record for record in records if record.in_correspondence]
    if not registered_records or settings.template:
        return load_template(settings.template, settings.subdivisions)
    registered_records.sort(key=lambda record: (not record.is_neutral, record.id))
    for path in registered_records[0].scan.paths()[:1]:
        if path.with_name(TEMPLATE_FILE).is_file():
            return load_template(path.with_name(TEMPLATE_FILE))
    reference, last_error = load_template().face.landmarks, None
    for record in registered_records[:5]:
        try:
            face = load_face(record, settings, reference)
            normalised = normalise_face(face, reference, get_declared_unit(record, settings.unit))
        except ScanError as error:
            last_error = f"{record.id}: {error}"
        else:
            # The triangles keep their winding, which the other meshes share.
            template_face = Face(
                face.mesh.moved(normalised.face.mesh.vertices), normalised.face.landmarks
            )
            return convert_to_template(template_face, normalised.true_scale)
    raise FexframeError(f"none of the registered meshes can serve as their template ({last_error})")
