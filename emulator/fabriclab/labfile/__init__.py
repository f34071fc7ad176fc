"""Reading and writing lab files and containerlab topologies."""
