"""Reading users' files safely, whatever their format: size limits, YAML, CSV, and errors that name the line."""
