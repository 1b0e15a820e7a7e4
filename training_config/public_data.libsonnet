// Where the public data sets are: at their publishers, or in the folder PUBLIC_DATA if that is set.
local folder = std.get(std.extVar('allentrain.environment'), 'PUBLIC_DATA', '');
local source(name, url) = if folder == '' then 'https://raw.githubusercontent.com/' + url + '/' else folder + '/' + name + '/';
{
  // Casanueva et al. 2020, CC BY 4.0.
  banking77: source('banking77', 'PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data'),
  // Derczynski et al. 2017, CC BY 4.0.
  wnut17: source('wnut17', 'leondz/emerging_entities_17/e52a2d2a71ac1a051ca2d532eef28653c5c02603'),
  // Coucke et al. 2018, CC0, in the split of Goo et al. 2018.
  snips: source('snips', 'MiuLab/SlotGated-SLU/61f0307c729b1fad479ef1de94aa5ac5dee601b0/data/snips'),
  // Kuzgun, Cesur and Yıldız, for Universal Dependencies, CC BY-SA 4.0.
  ud_en_atis: source('ud_en_atis', 'UniversalDependencies/UD_English-Atis/d1b43fe134cae17f65147e69accdf57c521d8af8'),
  // Bowman et al. 2015, as sampled by Kaushik et al. 2020.
  snli_cad: source('snli_cad', 'acmi-lab/counterfactually-augmented-data/6f232a1d2a11462a30ce08fb4825b734ab30828e/NLI/original'),
  // SIGMORPHON 2021, from Wiktionary's editors, CC BY-SA 3.0.
  g2p: source('g2p_sigmorphon2021', 'sigmorphon/2021-task1/821bcdece5a47820872215969f275004b0abe80c/data'),
  // Artetxe et al. 2019, on Rajpurkar et al. 2016, CC BY-SA 4.0.
  xquad: source('xquad', 'google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285'),
  // Assembled by A. Karpathy, MIT.
  tinyshakespeare: source('tinyshakespeare', 'karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare'),
}
