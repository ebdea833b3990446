{
  "name": "rankline",
  "channels": [
    "conda-forge"
  ],
  "dependencies": [
    "python=3.11.7",
    "pip",
    {
      "pip": [
        "mlflow==3.19.0",
        "backports.zstd==1.9.0",
        "numba==0.68.1",
        "numpy==2.4.6",
        "polars==2.2.0",
        "./wheels/rankline_scoring-0.2.0+h98817a0819be-py3-none-any.whl"
      ]
    }
  ]
}
