"""Paper A's study: expression recognition and the morphable model."""
