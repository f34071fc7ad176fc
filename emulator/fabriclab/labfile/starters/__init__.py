"""What `fabriclab init` writes: an example lab, or one made from routers' configs and a cabling sheet."""
