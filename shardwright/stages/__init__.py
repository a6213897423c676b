"""A folder for each stage of a build, with its plain functions and the settings that they take. No Beam here."""
