//! An HTTP server that behaves like EC2 and FSx.
