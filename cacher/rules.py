from cacher.engine import Rules as Rules
