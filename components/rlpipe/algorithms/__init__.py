"""Learning algorithms; `registry` lists them."""
