"""Image files whose splits and classes come from their folders or their names."""
