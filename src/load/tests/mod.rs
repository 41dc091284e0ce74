mod memory;
mod model;
