"""One parser for each mesh format, and the code that they share. See `fexframe.io.meshes`."""
