"""What the kernel says: links, addresses, routes, settings and processes."""
