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
        "rankline==0.1.0"
      ]
    }
  ]
}
