"""The intent of a lab that declares none. `analysis.endpoints` is the way in."""
