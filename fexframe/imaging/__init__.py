"""Images of faces: radial depth maps, baked textures and eye-aligned portraits."""
