from cacher.engine.contract import FORMAT as FORMAT
