"""Finding, checking and decoding the images that users bring."""
