"""Reports as text, metrics and a page. Renderers only format."""
