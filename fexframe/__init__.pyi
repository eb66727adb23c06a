from .animation import animate_scan
from .cache import Cache
from .classification.prediction import predict
from .components.factory import create, slot
from .data import LANDMARKS, Basis, Face, Mesh, Record, Registered, Sample, Template, View
from .data.trials import Trials
from .demonstration import demo
from .errors import ConfigError, FexframeError, PluginError, ScanError
from .gallery import Gallery, calibrate, enroll, identify, verify
from .hookspecs import Component, hookimpl
from .inspection import inspect_scans
from .io.meshes import read_mesh, write_mesh
from .io.models import load_model, save_model
from .io.templates import load_template, save_template
from .kinds import Needs
from .landmarks.detection import find_landmarks
from .landmarks.training import train_eyes, train_landmarker
from .matching.batch import match
from .matching.template_building import build_template
from .morphometrics.loading import load_matches
from .morphometrics.measuring.batch import measure
from .morphometrics.point_export import export
from .morphometrics.point_transfer import transfer_points
from .registry.discovery import register
from .shape_models.building import build_model
from .shape_models.mesh_export import export_model, sample_faces
from .studies.base import BaseStudy
from .studies.runner import dry_run, run
from .studies.starters import init
from .workers import Runtime

_STARTED: float

__all__ = [
    "LANDMARKS",
    "BaseStudy",
    "Basis",
    "Cache",
    "Component",
    "ConfigError",
    "Face",
    "FexframeError",
    "Gallery",
    "Mesh",
    "Needs",
    "PluginError",
    "Record",
    "Registered",
    "Runtime",
    "Sample",
    "ScanError",
    "Template",
    "Trials",
    "View",
    "animate_scan",
    "build_model",
    "build_template",
    "calibrate",
    "create",
    "demo",
    "dry_run",
    "enroll",
    "export",
    "export_model",
    "find_landmarks",
    "hookimpl",
    "identify",
    "init",
    "inspect_scans",
    "load_matches",
    "load_model",
    "load_template",
    "match",
    "measure",
    "predict",
    "read_mesh",
    "register",
    "run",
    "sample_faces",
    "save_model",
    "save_template",
    "slot",
    "train_eyes",
    "train_landmarker",
    "transfer_points",
    "verify",
    "write_mesh",
]
