"""Reading tables and saving solutions. Only `save` and `load` are public."""
