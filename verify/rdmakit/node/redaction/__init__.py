"""Takes what identifies a node or a site out of a support bundle."""
