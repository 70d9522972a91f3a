"""Groups of copies, and contact sheets of them."""
