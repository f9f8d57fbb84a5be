//! CSV, YAML and the command line.
