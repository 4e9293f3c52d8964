"""Which sizes a model takes and which of them fit, found by planning them."""
