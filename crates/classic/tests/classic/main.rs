mod decoders;
mod keys;
mod properties;
