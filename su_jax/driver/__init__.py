"""The one loop that runs every method. It knows no concrete network and no named method."""
