"""The bundled example repositories."""
