"""The framework for studies: their base class, the runner and the scoreboard."""
