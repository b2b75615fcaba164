"""What is judged: modules, objects and programs behind one interface, and the built-in adapters."""
