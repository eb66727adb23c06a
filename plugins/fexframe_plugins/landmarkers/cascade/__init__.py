"""The default landmarker: detect the face, normalise its pose, then regress the landmarks.

A pose is the `Similarity` from a scan to the canonical frame: upright, scaled to the mean face in
millimetres, with the nose tip near the origin. Point arrays are (17, 3) in `LANDMARKS` order, or
(73, 3) in `POINT_NAMES` order, which appends the contour points.
"""
