"""Low rank in groups of similar patches, for images, video and volumes."""
