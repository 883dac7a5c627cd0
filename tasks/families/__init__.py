"""The bundled families of tasks. A file whose name starts with `_` holds helpers, and no family."""
