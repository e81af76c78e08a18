"""Fine-tuning on labelled data, and predicting with the result."""
