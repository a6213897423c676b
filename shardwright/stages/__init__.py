"""The plain functions of each transform, under the transform's name, and the settings that they take. No Beam here."""
