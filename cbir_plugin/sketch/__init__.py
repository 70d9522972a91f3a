"""The sketch: a short vector of a picture, the code made of its signs, and its cell."""
