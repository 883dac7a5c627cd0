const data = JSON.parse(document.getElementById("data").textContent);
if (data.interop) drawMatrix(data.name, data.interop);
else drawRun(data);
