"""The format `masks`: an image file of classes for each image."""
