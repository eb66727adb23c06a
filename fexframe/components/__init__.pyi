from .factory import create, slot
from .options import extract_base_settings, make_equality_key
from .reference import get_component_name
from .serialisation import declare_fitted_field, serialise_component, serialise_options
from .structuring import structure_options
from .validation import compute_validated_basis, load_validated_records, render_validated_image

__all__ = [
    "compute_validated_basis",
    "create",
    "declare_fitted_field",
    "extract_base_settings",
    "get_component_name",
    "load_validated_records",
    "make_equality_key",
    "render_validated_image",
    "serialise_component",
    "serialise_options",
    "slot",
    "structure_options",
]
