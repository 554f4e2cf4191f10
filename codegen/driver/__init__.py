"""The driver joins the stages: it picks a reader for the input, and runs the passes in order."""
