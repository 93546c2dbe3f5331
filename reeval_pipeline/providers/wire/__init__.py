"""One encoder and one decoder for each wire format."""
