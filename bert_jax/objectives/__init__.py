"""One small module for each loss, owning its head."""
