from napari_uqrecon.io.schema import Schema
class FitRanges(Schema):
    pass
