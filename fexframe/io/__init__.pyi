from .archive import Format
from .contents import cache_by_content_hash
from .directories import find_manifest
from .fap import FapFrame, read_fap
from .gltf_writer import write_glb
from .images import IMAGE_FORMATS, encode_image
from .labels import COLUMNS, EXPRESSION_WORDS, ID_OR_FILE, normalise_expression, read_labels
from .landmark_formats import LANDMARK_FORMATS
from .landmarks import read_landmark_table, read_scan_landmarks
from .match_files import TABLE_FILE, TEMPLATE_FILE, is_match_output
from .mesh_formats.frgc import find_colour_image
from .meshes import (
    MESH_FORMATS,
    UNREADABLE_MESH_SUFFIXES,
    ScanFile,
    is_mesh_archive,
    read_mesh,
    write_mesh,
)
from .models import MODEL_FILE, encode_model, load_model, save_model
from .names import (
    build_file_stems,
    decode_surrogates,
    find_file,
    get_stem,
    get_suffix,
    list_files,
    normalise_name,
    sanitise_file_name,
)
from .schemes import Scheme, SchemeName, load_scheme
from .tables import (
    TABLE_SUFFIXES,
    MissingColumnError,
    Row,
    encode_table,
    is_blank,
    normalise_column_name,
    parse_number,
    read_table,
)
from .templates import load_template, save_template
from .text import decode_text
from .visits import VISIT_COLUMNS, get_visit, sort_visits

__all__ = [
    "COLUMNS",
    "EXPRESSION_WORDS",
    "ID_OR_FILE",
    "IMAGE_FORMATS",
    "LANDMARK_FORMATS",
    "MESH_FORMATS",
    "MODEL_FILE",
    "TABLE_FILE",
    "TABLE_SUFFIXES",
    "TEMPLATE_FILE",
    "UNREADABLE_MESH_SUFFIXES",
    "VISIT_COLUMNS",
    "FapFrame",
    "Format",
    "MissingColumnError",
    "Row",
    "ScanFile",
    "Scheme",
    "SchemeName",
    "build_file_stems",
    "cache_by_content_hash",
    "decode_surrogates",
    "decode_text",
    "encode_image",
    "encode_model",
    "encode_table",
    "find_colour_image",
    "find_file",
    "find_manifest",
    "get_stem",
    "get_suffix",
    "get_visit",
    "is_blank",
    "is_match_output",
    "is_mesh_archive",
    "list_files",
    "load_model",
    "load_scheme",
    "load_template",
    "normalise_column_name",
    "normalise_expression",
    "normalise_name",
    "parse_number",
    "read_fap",
    "read_labels",
    "read_landmark_table",
    "read_mesh",
    "read_scan_landmarks",
    "read_table",
    "sanitise_file_name",
    "save_model",
    "save_template",
    "sort_visits",
    "write_glb",
    "write_mesh",
]
