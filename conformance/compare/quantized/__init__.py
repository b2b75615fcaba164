"""The laws of quantizers, for block types and packed layers alike. They need no reference encoder."""
