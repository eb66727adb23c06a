"""The landmark study: paper B's table III, for any landmarker and reference points."""
