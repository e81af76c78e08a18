"""The one training loop. It does not know which loss it trains."""
