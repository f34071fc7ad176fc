"""Link load: declared traffic pushed through the kernel's tables, against the best that the links allow."""
