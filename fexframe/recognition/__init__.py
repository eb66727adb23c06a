"""Face recognition: samples, expression simulation and scoring."""
