"""What the window shows, as small models that know no widget. Use them on one thread."""
