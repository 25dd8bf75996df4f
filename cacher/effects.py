from cacher.engine import Effects as Effects
