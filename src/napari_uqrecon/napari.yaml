name: napari-uqrecon
display_name: uqrecon
visibility: public
categories: [Visualization, Image Processing]
contributions:
  commands:
    - id: napari-uqrecon.read
      title: Open k-space or a uqrecon result
      python_name: napari_uqrecon.viewer.contributions:get_reader
    - id: napari-uqrecon.write
      title: Save a uqrecon result
      python_name: napari_uqrecon.viewer.contributions:write_layers
    - id: napari-uqrecon.write_one
      title: Save the uqrecon result of a layer
      python_name: napari_uqrecon.viewer.contributions:write_layer
    - id: napari-uqrecon.sample
      title: Open the sample scan
      python_name: napari_uqrecon.viewer.contributions:sample_layers
    - id: napari-uqrecon.review
      title: Review a reconstruction
      python_name: napari_uqrecon.viewer.review.panel:ReviewPanel
    - id: napari-uqrecon.compare
      title: Compare methods
      python_name: napari_uqrecon.viewer.compare.panel:ComparePanel
  readers:
    - command: napari-uqrecon.read
      filename_patterns: ["*.h5", "*.H5", "*.hdf5", "*.HDF5", "*.mrd", "*.dat", "*.cfl", "*.mat", "*.npy"]
      accepts_directories: false
  writers:
    - command: napari-uqrecon.write_one
      display_name: uqrecon result
      layer_types: [image]
      filename_extensions: [.h5]
    - command: napari-uqrecon.write
      display_name: uqrecon result
      layer_types: ["image+", "shapes*"]
      filename_extensions: [.h5]
  sample_data:
    - command: napari-uqrecon.sample
      key: colin27
      display_name: Colin27 head (simulated coils)
  widgets:
    - command: napari-uqrecon.review
      display_name: Review
    - command: napari-uqrecon.compare
      display_name: Compare
