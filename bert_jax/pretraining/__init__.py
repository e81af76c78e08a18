"""The pre-training job and its exam."""
