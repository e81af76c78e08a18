"""What a model knows without fine-tuning."""
